# shellcheck shell=bash
# What the launcher and its hosts agree on.
# shellcheck disable=SC2034
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

DATA=$CLUSTER_DATA
PREFIX=weir-$CLUSTER
HUB=$PREFIX-hub
HUB_IP=10.77.0.1
PAUSE=localhost/pause:1
PROVISIONER=weir.dev/launcher
export PATH=$CACHE/cluster/bin:$PATH KUBECONFIG=$DATA/admin.conf KUBECACHEDIR=$DATA/kube-cache
