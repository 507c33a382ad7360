#include "formats/model/config_keys.h"

/* Globs, separated by spaces. */
static const char harmless[] =
    /* What transformers keeps about any model. */
    "_* architectures auto_map custom_pipelines model_type dtype *_dtype *_version transformers* use_cache "
    "return_dict use_return_dict output_attentions output_hidden_states output_past torchscript use_bfloat16 "
    "chunk_size_feed_forward pretraining_tp is_decoder cross_attention_hidden_size tie_encoder_decoder "
    "finetuning_task task_specific_params prefix id2label label2id num_labels problem_type summary_* "
    "keys_to_ignore_at_inference ignore_keys_at_rope_validation base_model_*_plan num_logits_to_keep "
    /* The tokenizer's, and limits that other programs put on the length. */
    "*_token_id *_token_ids *_token_index *_token tokenizer_* padding_side model_max_length max_seq_len* "
    "max_sequence_length max_seq_length seq_len* n_ctx n_positions max_model_len context_length "
    "vllm_max_position_embeddings "
    /* Generation's, which qrun reads apart. */
    "max_length min_length max_new_tokens min_new_tokens max_time do_sample temperature top_k top_p top_h "
    "min_p "
    "typical_p *_cutoff *_penalty penalty_alpha *no_repeat_ngram_size num_beams num_beam_groups "
    "early_stopping "
    "num_return_sequences *_words_ids *suppress_tokens sequence_bias stop_strings guidance_scale "
    "renormalize_logits remove_invalid_values output_scores output_logits return_dict_in_generate "
    "cache_implementation num_assistant_tokens* assistant_* target_lookbehind "
    /* Training's. */
    "*dropout* *_pdrop *layerdrop initializer_* init_std init_method* init_device *loss* "
    "*gradient_checkpointing* "
    "output_router_logits group_size_ratio neftune_noise_alpha label_smoothing* learning_rate weight_decay "
    "value_head_prefix normalize_reward freeze_* L_bp_* "
    /* Choices among implementations of the same maths. */
    "*_implementation *flash_att* *flashatt* use_sdpa *xformers* use_memory_efficient_attention *liger* "
    "fuse_* fused_* use_fused_* *softmax_in_fp32 reorder_and_upcast_attn tensor_parallel* sequence_parallel* "
    "pipeline_parallel* neuron "
    /* Notes by trainers and publishers. */
    "unsloth* axolotl* llamafactory* trl_* swift_* mergekit* is_llama_config is_bitnet_config name *_name "
    "*name_or_path base_model version revision author license description comment* remark* note notes tags "
    "created_* qquant_* "
    /* What the tensors' names and shapes show, so that a mismatch is refused there. */
    "bias use_bias attention_bias attention_out_bias qkv_bias mlp_bias lm_head_bias add_bias_linear "
    "add_qkv_bias "
    "multiple_of ffn_dim_multiplier make_vocab_size_divisible_by pad_vocab_size_multiple *_vocab_size "
    "n_vocab "
    "predict_special_tokens hidden_size num_layers num_layers_per_stack mlp_only_layers "
    /* Parts that text doesn't use. */
    "vision_config language_model_only mm_* tune_mm_mlp_adapter use_mm_proj image_aspect_ratio "
    "image_grid_pinpoints mtp_* num_nextn_predict_layers "
    /* These count only with a window, which is checked on its own. */
    "max_window_layers use_sliding_window";

/* Harmless when they are false, 0 or empty. */
static const char switches[] =
    "is_encoder_decoder pruned_heads per_layer_config n_special rope_traditional use_moe num_experts "
    "num_local_experts use_qk_norm qk_norm qk_layernorm parallel_attn use_alibi use_logn_attn "
    "use_dynamic_ntk "
    "inference_rope_scaling shared_input_output_embedding use_stable_embedding";

static void reject_foreign_settings(qf_settings *s) {
    static const struct {
        const char *key;
        double neutral; /* false is 0 and true is 1 */
    } foreign[] = {
        {"add_cross_attention", 0},
        {"alibi", 0},
        {"attention_chunk_size", 0},
        {"attention_multiplier", -1},
        {"attn_logit_softcapping", 0},
        {"clip_qkv", 0},
        {"dual_chunk_attention_config", 0},
        {"embedding_multiplier", 1},
        {"final_logit_softcapping", 0},
        {"is_causal", 1},
        {"logit_scale", 1},
        {"logits_scaling", 1},
        {"residual_multiplier", 1},
        {"rope_interleaved", 0},
        {"rotary_pct", 1},
        {"scale_depth", -1},
        {"scale_emb", 1},
        {"use_bidirectional_attention", 0},
        {"use_mrope", 0},
        {"use_parallel_residual", 0},
    };
    for (size_t i = 0; i < QF_COUNT(foreign); i++) {
        const json_t *value = qf_setting(s, foreign[i].key);
        bool is_scalar = json_is_number(value) || json_is_boolean(value);
        if (value && !(is_scalar && json_number_value(value) + json_is_true(value) == foreign[i].neutral))
            qf_reject(s, "%s changes the model in a way that is not supported", foreign[i].key);
    }
}

void qf_check_other_keys(qf_settings *s) {
    reject_foreign_settings(s);
    if (s->is_strict) qf_reject_unread(s, harmless, switches);
}
