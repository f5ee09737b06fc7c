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

var priorityNames = [...]string{"background", "normal", "critical"}

// String returns a lower-case name that is fit for a metric's label.
func (p Priority) String() string { return priorityNames[p.inRange()-Background] }

func (p Priority) inRange() Priority { return min(max(p, Background), Critical) }

type priorityKey struct{}

// WithPriority returns a context whose calls have the given priority.
func WithPriority(ctx context.Context, priority Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, priority.inRange())
}

// PriorityOf returns the priority of calls made with ctx. The default is Normal.
func PriorityOf(ctx context.Context) Priority {
	priority, _ := ctx.Value(priorityKey{}).(Priority)
	return priority
}
