package dialect

var llama = Dialect{
	input: "prompt", ceilings: [][]string{{"max_gen_len"}},
	whole: readLlama, chunk: readLlama,
	stops: map[string]string{"stop": "end_turn", "length": "max_tokens"},
}

func readLlama(r *Reply, data []byte) error {
	var reply struct {
		additions
		Generation *string
		StopReason string `json:"stop_reason"`
	}
	err := r.decode(data, &reply)
	if reply.Generation != nil {
		r.understood = true
		r.write(Text, 0, *reply.Generation)
		r.stop(reply.StopReason)
	}
	return err
}
