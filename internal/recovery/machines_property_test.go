package recovery

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// In each history no machine is away for longer than the dial allows, so no pod may go. Kubernetes never calls a node down.
func TestNoHistoryOfShortOutagesCostsAPodAndADeathAfterItIsFoundAsSoonAsAny(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				k, r := c.withDial(), rand.New(rand.NewPCG(seed, 3))
				pods := k.addPodOnEachNode()
				upTo := func(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }
				// With this brake, nothing but the node's own evidence stands between a mistake and its pods.
				if seed%2 == 0 {
					c.rules().MaxNotReadyNodes.StrVal = "100%"
				}
				leading, stopLeading := context.WithCancel(c.ctx)
				c.lead(leading, c.standBy(leading))
				time.Sleep(upTo(20 * time.Second))

				for range 25 {
					from := r.IntN(10)
					to := from + 1 + r.IntN(10-from)
					switch r.IntN(9) {
					case 0, 1:
						k.blip(from, to, upTo(dial-2*time.Second), upTo(7*time.Second))
					case 2: // A blip that rolls across the nodes.
						for node := from; node < to; node++ {
							go k.blip(node, node+1, dial-2*time.Second, time.Second)
							time.Sleep(upTo(3 * time.Second))
						}
						time.Sleep(dial)
					case 3: // Kubelets hang or restart, and their machines blip meanwhile.
						away := []machine{kubeletAway, kubeletStopped}[r.IntN(2)]
						k.set(away, from, to)
						time.Sleep(upTo(30 * time.Second))
						k.set(poweredOff, from, to)
						time.Sleep(upTo(dial - 2*time.Second))
						k.set(away, from, to)
						time.Sleep(upTo(10 * time.Second))
						k.set(working, from, to)
					case 4: // A firewall comes, and kubelets behind it miss renewals once they have made one.
						time.Sleep(renewalPeriod)
						k.firewall(true, from, to)
						time.Sleep(renewalPeriod + 3*time.Second)
						k.set(kubeletAway, from, to)
						time.Sleep(upTo(35 * time.Second))
						k.set(working, from, to)
						k.firewall(false, from, to)
					case 5: // Lifeboat's own network fails.
						time.Sleep(renewalPeriod)
						k.firewall(true, 0, 10)
						c.outage(upTo(40*time.Second), func() {})
						k.firewall(false, 0, 10)
					case 6:
						c.stalled.Store(true)
						k.blip(from, to, upTo(dial-2*time.Second), upTo(7*time.Second))
						time.Sleep(upTo(20 * time.Second))
						c.stalled.Store(false)
						c.outage(0, func() {}) // A stalled watch has lost its events, and must end.
						time.Sleep(time.Minute)
					case 7: // Another replica starts, and leads in the middle of a blip.
						stopLeading()
						leading, stopLeading = context.WithCancel(c.ctx)
						go k.blip(from, to, dial-2*time.Second, upTo(7*time.Second))
						time.Sleep(upTo(4 * time.Second))
						c.lead(leading, c.standBy(leading))
						time.Sleep(dial)
					}
					// A machine that is back for under a second has not been seen to answer.
					time.Sleep(1100*time.Millisecond + upTo(5*time.Second))
				}
				defer stopLeading()
				time.Sleep(time.Minute)
				c.expect(untouched, pods...)
				c.expectSent(evictPod, 0)
				if found := c.events("NodeSilent"); len(found) > 0 {
					c.Errorf("%d nodes were taken for silent", len(found))
				}

				victim := r.IntN(10)
				k.set(poweredOff, victim, victim+1)
				time.Sleep(loneDeath)
				c.expect(gone, pods[victim])
			})
		})
	}
}
