# job.waitUntilCompleted() in a comment is no wait.
def run(job):
    job.waitUntilCompleted()  # // want unanalysed
