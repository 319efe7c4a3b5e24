package envelope

// growStack makes room for the SDK's middleware in one step, while there are few
// frames to move. Left alone, a fresh goroutine's stack is copied several times
// from deep inside the call, at an eighth of the call's cost.
//
//go:noinline
func growStack(i int) byte {
	var room [20 << 10]byte
	room[i] = 1
	return room[len(room)-1-i]
}

// growStackForSend does the same for an HTTP transport, which needs less.
//
//go:noinline
func growStackForSend(i int) byte {
	var room [6 << 10]byte
	room[i] = 1
	return room[len(room)-1-i]
}
