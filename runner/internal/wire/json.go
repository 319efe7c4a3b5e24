package wire

import "encoding/json"

// AppendJSON appends the event as one JSON object.
func (e *Event) AppendJSON(b []byte) []byte {
	data, _ := json.Marshal(e) // it holds only strings and numbers
	return append(b, data...)
}
