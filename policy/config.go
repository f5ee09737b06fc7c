package policy

// A ConfigError is one bad setting. A constructor that finds several returns
// them all, joined with [errors.Join].
type ConfigError struct {
	// Field is the setting's path in a Pipeline's Config, such as "Breaker.OpenFor".
	Field string
	// Problem says what is wrong with it and how to fix it.
	Problem string
}

func (e *ConfigError) Error() string { return e.Field + " " + e.Problem }
