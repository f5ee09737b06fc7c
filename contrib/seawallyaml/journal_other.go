//go:build !linux

package seawallyaml

// Only Linux says how a file got its contents, so here no rename is ever proved.
type journal struct{}

func openJournal() *journal               { return nil }
func (*journal) close()                   {}
func (*journal) lastChange(string) change { return unchanged }
