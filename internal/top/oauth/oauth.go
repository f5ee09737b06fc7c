// Package oauth recognises the errors of golang.org/x/oauth2 without importing it.
package oauth

import "regexp"

// The codes are those of RFC 6749. A status stands in where the server gave none.
var refusedGrant = regexp.MustCompile(`oauth2: ("(invalid_|unauthorized_client|unsupported_grant_type|access_denied)` +
	`|cannot fetch token: 40[013]|token expired and refresh token is not set)`)

// IsRefusedGrant reports whether an error's text says that one caller's
// credentials are no good, as opposed to the token server being down.
func IsRefusedGrant(text string) bool { return refusedGrant.MatchString(text) }
