// The selectors here are sent by a helper in runtime.h, or made in runtime.c.
int told(void *job) {
    tell(job, "commit");
    tell(job, "waitUntilCompleted"); // want unchecked-wait
    return 0;
}

int asked(void *job) {
    tell(job, "waitUntilCompleted"); // want ok
    note(job, "waitUntilCompleted");
    return tell(job, "error") ? -1 : 0;
}

int shared(void *job) {
    runtime->send(job, finish); // want unchecked-wait
    return 0;
}
