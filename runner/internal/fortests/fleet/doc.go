// Package fleet holds only tests. They run real worker processes against one
// Valkey server and one inert Bedrock, all on loopback.
package fleet
