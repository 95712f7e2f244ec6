package shim

/*
static void block(void *p) { [(id<MTLCommandBuffer>)p waitUntilCompleted]; }
static int ending(void *p) { return [(id<MTLCommandBuffer>)p status]; }
*/
import "C"

func (j *job) failed() bool { return C.ending(j.p) != 4 }

func checks(p unsafe.Pointer) error {
	C.block(p) // want ok
	if status := C.ending(p); status != 4 {
		return fmt.Errorf(`status %d`, status)
	}
	return nil
}

func forgets(p unsafe.Pointer) error {
	C.block(unsafe.Pointer(p)) // want unchecked-wait
	return nil
}

func logs(p unsafe.Pointer) (int, error) {
	C.block(p) // want ineffective-check
	if C.ending(p) != 4 {
		log.Print("failed")
	}
	return 1, nil
}

func (j *job) finishJob() { C.block(j.p) }

func throughMethods(j *job) error {
	j.finishJob() // want ok
	if j.failed() {
		return errFailed
	}
	return nil
}
