package apicall

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/flowcontrol"
)

func TestRequestsLeaveByPriorityAndThenInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := flowcontrol.NewTokenBucketRateLimiter(1, 1)
		tokens.Accept()
		caller := Caller{Limiter: NewLimiter(tokens)}
		var calls sync.WaitGroup
		order := make(chan int, 5)
		for i, priority := range []Priority{PriorityBackground, 7, PriorityShared, 7, PriorityLiveCheck} {
			calls.Go(func() {
				_ = caller.Write(WithPriority(t.Context(), priority), func(context.Context) error {
					order <- i
					return nil
				})
			})
			synctest.Wait()
		}
		calls.Wait()

		if got := []int{<-order, <-order, <-order, <-order, <-order}; !slices.Equal(got, []int{4, 2, 1, 3, 0}) {
			t.Errorf("the order was %v", got)
		}
	})
}

func TestABackgroundRequestIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller := Caller{Limiter: NewLimiter(flowcontrol.NewTokenBucketRateLimiter(10, 1))}
		succeed := func(context.Context) error { return nil }
		var calls sync.WaitGroup
		defer calls.Wait()
		for range 1000 {
			calls.Go(func() { _ = caller.Write(WithPriority(t.Context(), 1), succeed) })
		}
		synctest.Wait()
		start := time.Now()

		_ = caller.Write(WithPriority(t.Context(), PriorityBackground), succeed)

		if waited := time.Since(start); waited < backgroundDelay || waited > backgroundDelay+time.Second {
			t.Errorf("it waited %s", waited)
		}
	})
}
