package program

import "testing"

// With no claim, some of so many free ports would almost surely be the same.
func TestAClaimedPortIsNotGivenAgain(t *testing.T) {
	claimed := map[string]bool{}
	for range 500 {
		claim, port, err := claimPort()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { claim.Close() })
		if claimed[port] {
			t.Fatalf("port %s was given twice", port)
		}
		claimed[port] = true
	}
}
