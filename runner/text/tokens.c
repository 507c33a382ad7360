#include "runner/text/tokens.h"

#include "runner/text/bytes.h"

bool qr_tokens_push(qr_tokens *tokens, int32_t id, qf_error *err) {
    if (!QR_RESERVE(tokens->ids, tokens->capacity, tokens->count + 1, err)) return false;
    tokens->ids[tokens->count++] = id;
    return true;
}

bool qr_tokens_have(const qr_tokens *tokens, int32_t id) {
    for (size_t i = 0; i < tokens->count; i++)
        if (tokens->ids[i] == id) return true;
    return false;
}
