package cluster_test

import (
	"fmt"
	"time"
)

// victimEnv makes this test binary start a cluster and wait to be killed.
const victimEnv = "LIFEBOAT_TEST_VICTIM"

const victimReady = "the cluster is up"

func waitToBeKilled() int {
	fmt.Println(victimReady)
	time.Sleep(time.Hour)
	return 1
}
