/* Runs one command in a VM, and shows what it changed in the current folder. The arguments are
 * pairs of a need and its value.
 *
 *     cc hello.c $(pkg-config --cflags --libs scant) -o hello && ./hello memory 256M */
#include <scant.h>
#include <stdio.h>
#include <stdlib.h>

static int greet(struct scant_vm *vm, struct scant_error *error)
{
    const char *arguments[] = {"tee", "greeting.txt", NULL};
    struct scant_command command = {.arguments = arguments, .timeout_ms = 60000};
    struct scant_output output[2] = {{0}};
    struct scant_exit how;
    char *changes = NULL;
    struct scant_process *process = scant_exec(vm, &command, error);
    if (process && scant_collect(process, "hello\n", 6, 4096, output, error) == 0 &&
        scant_wait(process, &how, error) == 0 &&
        (changes = scant_changes(vm, SCANT_CHANGES_PATCH, error)))
        printf("status %d, output %s%s", how.status, output[0].data, changes);
    int result = changes ? 0 : -1;
    scant_process_free(process);
    free(output[0].data);
    free(output[1].data);
    free(changes);
    return result;
}

int main(int argc, char **argv)
{
    struct scant_error error;
    struct scant_plan *plan = scant_plan_new();
    int result = 0;
    for (int i = 1; result == 0 && i + 1 < argc; i += 2)
        result = scant_plan_add(plan, argv[i], argv[i + 1], &error);
    struct scant_vm *vm = result == 0 ? scant_start(plan, 0, &error) : NULL;
    if (!vm || greet(vm, &error) < 0 || scant_finish(vm, &error) < 0) {
        fprintf(stderr, "hello: %s\n", error.text);
        result = -1;
    }
    scant_close(vm);
    scant_plan_free(plan);
    return result < 0;
}
