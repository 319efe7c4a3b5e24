// Package poller gives a synctest bubble real sockets and pipes. It needs Linux.
//
// A goroutine that waits in package net keeps a bubble from ever being idle. One that waits here
// does not, and wakes only when the bubble's driver has polled. So the driver can tell
// when all that a program said has been dealt with.
package poller
