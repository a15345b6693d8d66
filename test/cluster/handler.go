package cluster

import "k8s.io/client-go/tools/cache"

// OnUpdate returns an informer's event handler for changes to objects of one type.
func OnUpdate[T any](handle func(before, after T)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) { handle(before.(T), after.(T)) }}
}
