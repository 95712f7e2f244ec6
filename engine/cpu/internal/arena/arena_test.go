package arena

import "testing"

func allocate(t *testing.T, a *Arena, size int) *Block {
	t.Helper()
	var b Block
	if err := a.Allocate(&b, size, 0); err != nil || len(b.Bytes) != size {
		t.Fatalf("asked for %d bytes, got %d and %v", size, len(b.Bytes), err)
	}
	return &b
}

func TestABlockIsReusedOnlyAfterItsLastUser(t *testing.T) {
	var a Arena
	defer a.Close()
	allocate(t, &a, heapBelow)
	bound := allocate(t, &a, heapBelow)
	bound.Bytes[0] = 1
	bound.Retain()
	bound.Release()
	if other := allocate(t, &a, heapBelow); &other.Bytes[0] == &bound.Bytes[0] {
		t.Fatal("a block was reused while it had a user")
	}
	bound.Release()
	if other := allocate(t, &a, heapBelow); &other.Bytes[0] != &bound.Bytes[0] || other.Bytes[0] != 0 {
		t.Error("a free block was not cleared and reused")
	}
}

func TestMemoryGoesBackWithTheLastBlock(t *testing.T) {
	var a Arena
	wantRegions := func(when string, want int) {
		t.Helper()
		if len(a.regions) != want {
			t.Fatalf("%s: %d regions, want %d", when, len(a.regions), want)
		}
	}
	allocate(t, &a, heapBelow-1)
	wantRegions("after a tiny block", 0)
	first, second, huge := allocate(t, &a, heapBelow), allocate(t, &a, heapBelow), allocate(t, &a, regionSize+1)
	first.Release()
	huge.Release()
	wantRegions("with one block left", 2)
	second.Release()
	wantRegions("with none", 0)

	var late Block
	if err := a.Allocate(&late, 1, heapTotal); err != nil {
		t.Fatal(err)
	}
	wantRegions("after a tiny block beside many", 1)
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	wantRegions("after Close", 0)
	late.Release()
}
