#include "runner/text/bytes.h"

#include <string.h>
#include <utf8proc.h>

bool qr_span_starts_with(qr_span text, qr_span prefix) {
    return text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

bool qr_bytes_reserve(qr_bytes *bytes, size_t extra, qf_error *err) {
    return QR_RESERVE(bytes->data, bytes->capacity, bytes->size + extra, err);
}

bool qr_bytes_append(qr_bytes *bytes, qr_span text, qf_error *err) {
    if (!qr_bytes_reserve(bytes, text.size, err)) return false;
    memcpy(bytes->data + bytes->size, text.data, text.size);
    bytes->size += text.size;
    return true;
}

bool qr_bytes_append_character(qr_bytes *bytes, int32_t character, qf_error *err) {
    if (!qr_bytes_reserve(bytes, 4, err)) return false;
    bytes->size += (size_t)utf8proc_encode_char(character, (utf8proc_uint8_t *)bytes->data + bytes->size);
    return true;
}

int32_t qr_next_character(qr_span text, size_t *at) {
    utf8proc_int32_t character;
    *at += (size_t)utf8proc_iterate((const utf8proc_uint8_t *)text.data + *at,
                                    (utf8proc_ssize_t)(text.size - *at), &character);
    return character;
}

int32_t qr_previous_character(qr_span text, size_t *at) {
    do {
        --*at;
    } while ((text.data[*at] & 0xC0) == 0x80);
    size_t start = *at;
    return qr_next_character(text, &start);
}

/* Unicode's White_Space property. */
static bool is_space(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return (character >= '\t' && character <= '\r') || character == 0x85 ||
           category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
           category == UTF8PROC_CATEGORY_ZP;
}

size_t qr_skip_space(qr_span text, size_t at) {
    for (size_t next = at; at < text.size && is_space(qr_next_character(text, &next));) at = next;
    return at;
}

size_t qr_skip_space_back(qr_span text, size_t at) {
    for (size_t next = at; at > 0 && is_space(qr_previous_character(text, &next));) at = next;
    return at;
}

/* Printable Latin-1 stands for itself. The other bytes, 0x00-0x20, 0x7F-0xA0 and 0xAD, are numbered
 * in order from U+0100. */
enum { LOW_CONTROLS = 0x100, HIGH_CONTROLS = 0x121, SOFT_HYPHEN = 0x143 };

int32_t qr_byte_to_character(uint8_t byte) {
    if (byte <= 0x20) return LOW_CONTROLS + byte;
    if (byte >= 0x7F && byte <= 0xA0) return HIGH_CONTROLS + byte - 0x7F;
    return byte == 0xAD ? SOFT_HYPHEN : byte;
}

int qr_character_to_byte(int32_t character) {
    if (character < LOW_CONTROLS)
        return qr_byte_to_character((uint8_t)character) == character ? character : -1;
    if (character < HIGH_CONTROLS) return character - LOW_CONTROLS;
    if (character < SOFT_HYPHEN) return character - HIGH_CONTROLS + 0x7F;
    return character == SOFT_HYPHEN ? 0xAD : -1;
}
