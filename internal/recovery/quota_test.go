package recovery

import (
	"testing"
	"time"
)

func TestAPodIsDeletedOnceItsQuotaShowsTheRelease(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.put(newQuota(1, 1))
		pod := c.addPod("web")

		c.runFor(time.Second)
		c.expect(failed, pod)

		// A replacement takes the room at once.
		c.put(newQuota(0, 1), newQuota(1, 1))
		time.Sleep(100 * time.Millisecond)
		c.expect(gone, pod)
	})
}

func TestOneReleaseIsNotTakenForThatOfAPodOnAnotherNode(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.put(newQuota(2, 2), downNode("node-1"))
		first, second := c.addPod("first"), c.addPod("second", onNode("node-1"))
		c.runFor(time.Second)

		c.put(newQuota(1, 2))
		time.Sleep(100 * time.Millisecond)
		if c.stateOf(first) == gone && c.stateOf(second) == gone {
			c.Error("both pods were deleted after one release")
		}

		c.put(newQuota(0, 2))
		time.Sleep(100 * time.Millisecond)
		c.expect(gone, first, second)
	})
}

func TestTheWaitForAQuotaIsBoundedAndDelaysOnlyItsOwnPods(t *testing.T) {
	for name, tc := range map[string]struct {
		used, hard int64
		want       string
	}{
		"a full quota that never shows the release": {1, 1, failed},
		"a quota with room":                         {1, 2, gone},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *fakeCluster) {
				c.put(newQuota(tc.used, tc.hard), newNamespace("other"))
				pod, stranger := c.addPod("web"), c.addPod("stranger", inNamespace("other"))

				c.runFor(time.Second)
				c.expect(tc.want, pod)
				c.expect(gone, stranger)

				time.Sleep(releaseTimeout)
				c.expect(gone, pod)
			})
		})
	}
}
