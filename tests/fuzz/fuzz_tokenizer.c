#include "runner/text/tokenizer.h"
#include "tests/fuzz/fuzz.h"

static void use(const qr_tokenizer *tokenizer) {
    static const char text[] = " <s>The  miller's 1234 größe\n\n春🙂<|endoftext|> [TOOL]e\xCC\x81 ";
    qf_error err;
    qr_tokens tokens = {0};
    qr_encode(tokenizer, text, sizeof text - 1, QR_ADD_SPECIAL | QR_MATCH_SPECIAL, &tokens, &err);
    qr_decoder *decoder = qr_decoder_new(tokenizer, &err);
    size_t size;
    for (size_t i = 0; decoder && i < tokens.count; i++) qr_decoder_push(decoder, tokens.ids[i], &size);
    for (int32_t id = 0; decoder && id < 400; id++) qr_decoder_push(decoder, id, &size);
    if (decoder) qr_decoder_finish(decoder, &size);
    qr_decoder_free(decoder);
    free(tokens.ids);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    qf_store store = {
        .kind = QF_STORE_GGUF, /* which has no directory */
        .implied_files =
            json_pack("{so}", "tokenizer.json", json_stringn_nocheck(size ? (const char *)data : "", size)),
    };
    qf_error err;
    qr_tokenizer *tokenizer = qr_tokenizer_of_store(&store, &err);
    if (tokenizer) use(tokenizer);
    qr_tokenizer_close(tokenizer);
    qf_store_close(&store);
    return 0;
}
