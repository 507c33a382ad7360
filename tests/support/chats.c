#include "tests/support/chats.h"

#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

char *chat_model(void) {
    copy_directory("testdata/models/llama", "source");
    write_text(scratch_path("source/tokenizer.json"),
               read_file("testdata/tokenizers/llama3-style/tokenizer.json", NULL));
    write_text(scratch_path("source/tokenizer_config.json"),
               "{\"bos_token\": {\"content\": \"" CHAT_BOS "\"}, \"chat_template\": \"passed over\"}");
    write_text(
        scratch_path("source/chat_template.jinja"),
        "{{ bos_token }}{% for m in messages %}\n{{ m.role }}: {{ m.content | replace('@', '') }}" CHAT_END
        "{% endfor %}{{ 'assistant:' if add_generation_prompt }}{{ '!' if enable_thinking is false }}\n");
    return SOURCE;
}

live_program *start_on_terminal(const char *const *arguments) {
    live_program *program = test_alloc(1, sizeof *program);
    const char *bin = getenv("QQ_BIN");
    program->id = forkpty(&program->terminal, NULL, NULL, &(struct winsize){.ws_row = 24, .ws_col = 200});
    ck_assert_int_ge(program->id, 0);
    if (program->id) return program;
    setenv("TERM", "dumb", true);
    execv(format_text("%s/qrun", bin ? bin : "build/bin"), (char *const *)arguments);
    _exit(127);
}

static bool is_waiting(const live_program *program) {
    char state = 0;
    FILE *file = fopen(format_text("/proc/%d/stat", program->id), "r");
    ck_assert(file && fscanf(file, "%*s %*s %c", &state) == 1 && fclose(file) == 0);
    return state != 'R' && state != 'D';
}

void type_text(const live_program *program, const char *text) {
    while (!is_waiting(program)) usleep(1000);
    ck_assert_int_eq(write(program->terminal, text, strlen(text)), (ssize_t)strlen(text));
}

static bool read_more(live_program *program) {
    size_t size = strlen(program->seen), half = sizeof program->seen / 2;
    if (size > half) size = strlen(memmove(program->seen, program->seen + half / 2, size - half / 2 + 1));
    ssize_t count = read(program->terminal, program->seen + size, half / 4);
    program->seen[size + (count > 0 ? (size_t)count : 0)] = '\0';
    return count > 0;
}

void await_text(live_program *program, const char *text) {
    const char *found;
    while (!(found = strstr(program->seen, text)))
        ck_assert_msg(read_more(program), "it ended without writing \"%s\", after: %.500s", text,
                      program->seen);
    found += strlen(text);
    memmove(program->seen, found, strlen(found) + 1);
}

int await_exit(live_program *program) {
    while (read_more(program)) continue;
    int status;
    ck_assert_int_eq(waitpid(program->id, &status, 0), program->id);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
