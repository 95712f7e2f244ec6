// A limit on the frames in flight reads no results, and is no wait.
final class Renderer {
    func draw(in view: MTKView) {
        turns.wait()
        let job = queue.makeCommandBuffer()!
        job.addCompletedHandler { [turns] _ in turns.signal() }
        job.present(view.currentDrawable!)
        job.commit()
    }
}
