final class Engine {
    func decode(_ job: MTLCommandBuffer) {
        job.commit()
        job.waitUntilCompleted()
    }
}
