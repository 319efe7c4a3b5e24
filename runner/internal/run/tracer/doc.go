// Package tracer runs an unmodified program, and all that it starts, under ptrace. It keeps the
// program off the network, and can give it a virtual clock. It needs Linux on amd64.
//
// The program reads the time from a page that it shares with the tracer, through a patched vDSO. A
// seccomp filter stops each wait that has a timeout, and the tracer makes it endless. Once every
// thread is asleep, the tracer moves the clock to the first timeout and ends that wait.
package tracer
