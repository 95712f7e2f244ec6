package mtl

type CommandBuffer interface {
	Commit()
	WaitUntilCompleted()
	Err() error
}

type Buffer interface{ Contents() []float32 }
