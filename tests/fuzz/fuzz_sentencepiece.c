#include "runner/text/tokenizer.h"
#include "tests/fuzz/fuzz.h"

/* The size's last bit chooses between the two ways in which such a model is read. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char text[] = " <s>The  miller's <ud>1234 größe\n";
    qf_store store = {
        .kind = QF_STORE_GGUF, /* which has no directory */
        .implied_files =
            json_pack("{so ss}", "tokenizer.model",
                      json_stringn_nocheck(size ? (const char *)data : "", size), "tokenizer_config.json",
                      size % 2 ? "{\"tokenizer_class\": \"LlamaTokenizer\", \"add_bos_token\": true}" : "{}"),
    };
    qf_error err;
    qr_tokens tokens = {0};
    qr_tokenizer *tokenizer = qr_tokenizer_of_store(&store, &err);
    if (tokenizer)
        qr_encode(tokenizer, text, sizeof text - 1, QR_ADD_SPECIAL | QR_MATCH_SPECIAL, &tokens, &err);
    free(tokens.ids);
    qr_tokenizer_close(tokenizer);
    qf_store_close(&store);
    return 0;
}
