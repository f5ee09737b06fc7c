package steps

// A Handle gives the library the steps of a public type, and adds nothing to that
// type's API. The type embeds it under an unexported alias, and its constructor
// calls [Bind].
type Handle[S any] struct{ steps S }

func (h *Handle[S]) stepsOf() *S { return &h.steps }

// A Holder is a pointer to a type that embeds a [Handle].
type Holder[S any] interface{ stepsOf() *S }

// Bind sets the steps of h.
func Bind[S any](h *Handle[S], steps S) { h.steps = steps }

// Of returns the steps of h. They are zero if its constructor did not make it.
func Of[S any](h Holder[S]) S { return *h.stepsOf() }
