package balance

import (
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"strings"
)

// plainName matches a word or an address, and no connection string.
var plainName = regexp.MustCompile(`^[\pL\pN_.:\[\]-]{1,100}$`)

// uniqueName returns a name that is not in taken, and adds it there.
func uniqueName(value any, number int, taken map[string]bool) string {
	name := nameOf(value)
	if name == "" || taken[name] {
		name = fmt.Sprintf("%s#%d", name, number)
	}
	taken[name] = true
	return name
}

// nameOf returns what is safe to show of a member, which may hold a password.
func nameOf(value any) string {
	var text string
	_, isStringer := value.(fmt.Stringer)
	if v := reflect.ValueOf(value); isStringer || v.Kind() == reflect.String || v.CanInt() || v.CanUint() {
		text = fmt.Sprint(value)
	}
	// A password that holds a slash moves the @ into the path, and itself into the host.
	if u, err := url.Parse(text); err == nil && u.Host != "" && (u.User != nil || !strings.Contains(text, "@")) {
		text = u.Host
	}
	if !plainName.MatchString(text) {
		return ""
	}
	return text
}
