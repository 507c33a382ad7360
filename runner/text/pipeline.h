/* What an open tokenizer holds: one block of large tables, and a small description of its stages. */
#ifndef RUNNER_TEXT_PIPELINE_H
#define RUNNER_TEXT_PIPELINE_H

#include "formats/base/file.h"
#include "runner/text/added.h"
#include "runner/text/bpe.h"
#include "runner/text/decoding.h"
#include "runner/text/postprocessor.h"
#include "runner/text/pretokenizer.h"

struct qr_tokenizer {
    void *tables;        /* the block that model.vocabulary views, if it was built */
    qf_mapping saved;    /* or else the file that holds it */
    json_t *description; /* tokenizer.json without its vocab and merges; the stages borrow its strings */
    json_t *added_list;  /* its added tokens and those of the settings, which `added` borrows from */
    json_t *names;       /* such as {"eos_token": "</s>"} */
    size_t own_size;     /* without the tokens that only the settings give */
    bool splits_special; /* special tokens are never looked for in text */
    qr_added_tokens added;
    qr_normalizer normalizer;
    qr_pretokenizer pretokenizer;
    qr_bpe model;
    qr_postprocessor postprocessor;
    qr_decoding decoding;
};

#endif
