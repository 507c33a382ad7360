/* Ids to text, one at a time. Tokens have a greatest length, so nothing here allocates or fails. */
#include "runner/text/tokenizer.h"

#include "runner/text/pipeline.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const qr_span replacement_character = {"\xEF\xBF\xBD", 3};

struct qr_decoder {
    const qr_tokenizer *tokenizer;
    bool started;
    size_t strips_left;
    char held[4]; /* the start of a character */
    size_t held_count;
    char token[QR_MAX_STRING_BYTES];
    size_t token_size;
    char out[3 * (QR_MAX_STRING_BYTES + 4) + 1]; /* at worst every byte is replaced */
    size_t out_size;
};

static void restart(qr_decoder *decoder) {
    decoder->started = false;
    decoder->strips_left = decoder->tokenizer->decoding.strip.start;
}

qr_decoder *qr_decoder_new(const qr_tokenizer *tokenizer, qf_error *err) {
    qr_decoder *decoder = qf_alloc(1, sizeof *decoder, err);
    if (!decoder) return NULL;
    decoder->tokenizer = tokenizer;
    restart(decoder);
    return decoder;
}

void qr_decoder_free(qr_decoder *decoder) {
    free(decoder);
}

static void write_character(qr_decoder *decoder, qr_span character) {
    if (decoder->strips_left > 0 &&
        qr_span_starts_with(character, decoder->tokenizer->decoding.strip.target)) {
        decoder->strips_left--;
        return;
    }
    decoder->strips_left = 0;
    memcpy(decoder->out + decoder->out_size, character.data, character.size);
    decoder->out_size += character.size;
}

/* ByteLevel marks a broken character once, and ByteFallback marks each of its bytes. */
static void abandon_held(qr_decoder *decoder) {
    size_t marks = decoder->held_count;
    if (marks > 1 && decoder->tokenizer->decoding.bytes == QR_BYTES_LEVEL) marks = 1;
    for (size_t i = 0; i < marks; i++) write_character(decoder, replacement_character);
    decoder->held_count = 0;
}

/* The length of the character that a byte starts, or 0 if it starts none. */
static size_t character_length(uint8_t lead) {
    if (lead < 0x80) return 1;
    if (lead < 0xC2 || lead > 0xF4) return 0;
    return lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
}

/* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
static bool continues_held(const qr_decoder *decoder, uint8_t byte) {
    uint8_t lead = decoder->held_count == 1 ? (uint8_t)decoder->held[0] : 0;
    int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    return byte >= low && byte <= high;
}

static void write_byte(qr_decoder *decoder, uint8_t byte) {
    if (!continues_held(decoder, byte)) abandon_held(decoder);
    decoder->held[decoder->held_count++] = (char)byte;
    size_t length = character_length((uint8_t)decoder->held[0]);
    if (length == 0) {
        abandon_held(decoder);
    } else if (decoder->held_count == length) {
        write_character(decoder, (qr_span){decoder->held, length});
        decoder->held_count = 0;
    }
}

static void write_text(qr_decoder *decoder, qr_span text) {
    for (size_t i = 0; i < text.size; i++) write_byte(decoder, (uint8_t)text.data[i]);
}

static qr_span current_token(const qr_decoder *decoder) {
    return (qr_span){decoder->token, decoder->token_size};
}

static void replace_in_token(qr_decoder *decoder, const qr_token_edit *edit) {
    qr_span token = current_token(decoder);
    qr_span content = decoder->started ? edit->content : edit->first_content;
    size_t kept = 0;
    for (size_t at = 0; at < token.size;) {
        if (qr_span_starts_with(qr_span_slice(token, at, token.size), edit->target)) {
            memcpy(decoder->token + kept, content.data, content.size);
            kept += content.size;
            at += edit->target.size;
        } else {
            decoder->token[kept++] = token.data[at++];
        }
    }
    decoder->token_size = kept;
}

static void strip_token(qr_decoder *decoder, const qr_token_edit *edit) {
    qr_span token = current_token(decoder), target = edit->target;
    for (size_t i = 0; i < edit->start && qr_span_starts_with(token, target); i++)
        token = qr_span_slice(token, target.size, token.size);
    for (size_t i = 0; i < edit->stop && token.size >= target.size; i++) {
        if (!qr_span_starts_with(qr_span_slice(token, token.size - target.size, token.size), target)) break;
        token.size -= target.size;
    }
    memmove(decoder->token, token.data, token.size);
    decoder->token_size = token.size;
}

static qr_span edit_token(qr_decoder *decoder, qr_span spelling) {
    const qr_decoding *decoding = &decoder->tokenizer->decoding;
    memcpy(decoder->token, spelling.data, spelling.size);
    decoder->token_size = spelling.size;
    for (size_t i = 0; i < decoding->edit_count; i++) {
        if (decoding->edits[i].kind == QR_EDIT_REPLACE) {
            replace_in_token(decoder, &decoding->edits[i]);
        } else {
            strip_token(decoder, &decoding->edits[i]);
        }
    }
    return current_token(decoder);
}

static bool spells_bytes(qr_span token) {
    for (size_t at = 0; at < token.size;) {
        if (qr_character_to_byte(qr_next_character(token, &at)) < 0) return false;
    }
    return true;
}

static bool names_byte(qr_span token) {
    return token.size == strlen("<0xFF>") && qr_span_starts_with(token, (qr_span){"<0x", 3}) &&
           isxdigit((uint8_t)token.data[3]) && isxdigit((uint8_t)token.data[4]) && token.data[5] == '>';
}

static void write_token(qr_decoder *decoder, qr_span token) {
    const qr_decoding *decoding = &decoder->tokenizer->decoding;
    if (decoding->spaced && decoder->started) write_byte(decoder, ' ');
    if (decoding->bytes == QR_BYTES_LEVEL && spells_bytes(token)) {
        for (size_t at = 0; at < token.size;)
            write_byte(decoder, (uint8_t)qr_character_to_byte(qr_next_character(token, &at)));
    } else if (decoding->bytes == QR_BYTES_FALLBACK && names_byte(token)) {
        write_byte(decoder, (uint8_t)strtoul(token.data + 3, NULL, 16));
    } else {
        abandon_held(decoder);
        write_text(decoder, token);
    }
    decoder->started = true;
}

static const char *take_output(qr_decoder *decoder, size_t *size) {
    *size = decoder->out_size;
    decoder->out[decoder->out_size] = '\0';
    decoder->out_size = 0;
    return decoder->out;
}

const char *qr_decoder_push(qr_decoder *decoder, int32_t id, size_t *size) {
    const qr_tokenizer *tokenizer = decoder->tokenizer;
    const qr_added_token *added = qr_added_by_id(&tokenizer->added, id);
    qr_span spelling =
        added ? qr_bytes_span(&added->text) : qr_vocabulary_spelling(&tokenizer->model.vocabulary, id);
    if (spelling.data && !(added && added->special)) write_token(decoder, edit_token(decoder, spelling));
    return take_output(decoder, size);
}

const char *qr_decoder_finish(qr_decoder *decoder, size_t *size) {
    abandon_held(decoder);
    restart(decoder);
    return take_output(decoder, size);
}
