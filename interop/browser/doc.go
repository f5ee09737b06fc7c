// Package browser tests the status page in a real headless Chromium.
//
// To keep the screenshots, run: go test -artifacts -outputdir DIR
package browser
