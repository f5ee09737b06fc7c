// Package rehearse is a test that plays outages against every Pipeline of a YAML
// file. Run it with go test -v, then break the file and run it again.
package rehearse
