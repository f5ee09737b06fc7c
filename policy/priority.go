package policy

import "context"

// A Priority says how much a call matters when a bulkhead is short of room.
type Priority int8

// The priorities, from the first refused to the last.
const (
	Background Priority = iota - 1
	Normal
	Critical
)

type priorityKey struct{}

// WithPriority returns a context whose calls have the given priority.
func WithPriority(ctx context.Context, priority Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, min(max(priority, Background), Critical))
}

// PriorityOf returns the priority of calls made with ctx. The default is Normal.
func PriorityOf(ctx context.Context) Priority {
	priority, _ := ctx.Value(priorityKey{}).(Priority)
	return priority
}
