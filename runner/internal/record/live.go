package record

import "time"

// Live is what an authorised exercise observed of the service, in one window.
type Live struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
}
