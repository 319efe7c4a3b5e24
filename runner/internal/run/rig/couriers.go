package rig

import "sync"

// mostIdle bounds the stacks that a burst leaves behind.
const mostIdle = 64

// couriers runs each delivery on a goroutine of its own, and keeps those that are done for the next.
// A new one would first have to grow its stack to the SDK's depth.
type couriers struct {
	mu     sync.Mutex
	idle   []chan func()
	closed bool
}

func (c *couriers) run(deliver func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.idle) == 0 {
		go c.work(deliver)
		return
	}
	last := len(c.idle) - 1
	c.idle[last] <- deliver
	c.idle = c.idle[:last]
}

func (c *couriers) work(deliver func()) {
	next := make(chan func(), 1)
	for deliver != nil {
		deliver()
		if !c.rest(next) {
			return
		}
		deliver = <-next
	}
}

func (c *couriers) rest(next chan func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || len(c.idle) >= mostIdle {
		return false
	}
	c.idle = append(c.idle, next)
	return true
}

// close ends the idle goroutines now, and the others when they are done.
func (c *couriers) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, next := range c.idle {
		close(next)
	}
	c.idle = nil
}
