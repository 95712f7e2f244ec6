// client uses sputter.h as awkward programs do: from threads, from a forked child,
// and after closing every descriptor. It prints how many of its 402 submissions failed.

#include <sys/wait.h>

#include "sputter.h"

static void *submit(void *failed) {
    for (int i = 0; i < 100; i++) *(int *)failed += sputter_submit("two\nlines").fail;
    return NULL;
}

int main(void) {
    sputter_join("client", "fail alloc");
    pthread_t threads[4];
    int failed[4] = {0}, status, total = 0;
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, submit, &failed[i]);
    if (fork() == 0) _exit(sputter_submit(NULL).fail);
    wait(&status);
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        total += failed[i];
    }
    for (int fd = 3; fd < 256; fd++) close(fd);
    total += WEXITSTATUS(status) + sputter_submit(NULL).fail;
    printf("%d\n", total);
    return 0;
}
