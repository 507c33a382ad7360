/* Continues two prompts at once with one model: cc two_threads.c $(pkg-config --cflags --libs qrun) -pthread
 */
#include <pthread.h>
#include <qrun.h>
#include <stdio.h>
#include <stdlib.h>

static qrun_model *model;

static bool keep(void *stream, const char *text, size_t size) {
    return fwrite(text, 1, size, stream) == size;
}

static void *continue_prompt(void *prompt) {
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    qrun_session *session = qrun_session_new(model, 128, 1);
    bool ok = stream && session && qrun_set(session, "max_new_tokens", 32) &&
              qrun_generate(session, prompt, keep, stream);
    if (stream) fclose(stream);
    if (ok) printf("%s%s\n", (char *)prompt, text);
    if (!ok) fprintf(stderr, "%s\n", qrun_error());
    qrun_session_free(session);
    free(text);
    return ok ? prompt : NULL;
}

int main(int argc, char **argv) {
    if (argc != 4 || !(model = qrun_model_open(argv[1]))) {
        fprintf(stderr, "%s\n", argc != 4 ? "usage: two_threads MODEL PROMPT PROMPT" : qrun_error());
        return 1;
    }
    pthread_t other;
    if (pthread_create(&other, NULL, continue_prompt, argv[2])) return 1;
    void *first, *second = continue_prompt(argv[3]);
    pthread_join(other, &first);
    qrun_model_close(model);
    return !first || !second;
}
