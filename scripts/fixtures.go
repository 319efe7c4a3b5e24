// Package scripts holds the built-in fixtures, and beside them an example
// charter, scenario scripts and example applications.
package scripts

import "embed"

// Fixtures holds fixtures/NAME.txtar for each built-in fixture.
//
//go:embed fixtures/*.txtar
var Fixtures embed.FS
