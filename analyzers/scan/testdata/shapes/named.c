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

int reused(void *job) {
    SEL sel = sel_registerName("commit");
    objc_msgSend(job, sel);
    sel = sel_registerName("waitUntilCompleted");
    objc_msgSend(job, sel); // want unchecked-wait
    return 0;
}

int forwards(void *job, SEL sel) {
    const char *stage = "waitUntilCompleted";
    note(job, stage);
    return objc_msgSend(job, sel) != 0;
}
