int run(void) {
    [cb waitUntilCompleted];
    return 0;
}
