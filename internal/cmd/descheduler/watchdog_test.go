package descheduler

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat.dev/lifeboat/internal/apicall"
)

func TestARunGoesOnWhileCallsSucceedAndEndsOnceTheyStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		watchdog := newWatchdog()
		ctx, stop := watchdog.watch(t.Context())
		defer stop()
		for range 20 {
			time.Sleep(7 * time.Second)
			watchdog.succeeded(7 * time.Second)
		}
		if ctx.Err() != nil {
			t.Fatal("a slow run was ended")
		}

		time.Sleep(apicall.StallTimeout)

		if cause := context.Cause(ctx); !errors.Is(cause, apicall.ErrStalled) {
			t.Errorf("a stalled run ended with %v", cause)
		}
	})
}
