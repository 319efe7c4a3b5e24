package schema

import (
	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"
	cuejson "cuelang.org/go/encoding/json"
)

// VetRecord checks the JSON of a record against #Record. Any error is a [Problems].
func VetRecord(filename string, data []byte) error {
	expr, err := cuejson.Extract(filename, data)
	if err == nil {
		definition := theSchema().value.LookupPath(cue.MakePath(cue.Def("#Record")))
		err = definition.Unify(cuecontext.New().BuildExpr(expr)).Validate(cue.Concrete(true))
	}
	if err != nil {
		return cueProblems(filename, err).in(filename)
	}
	return nil
}
