apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
# The user namespace owns no cgroup. Resize no pod on these nodes: that would crash the kubelet.
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
# Only the cluster's own network reaches the kubelet.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
resolvConf: ""
volumePluginDir: /var/lib/volume-plugins
# The disk and memory are the machine's, and how full they are must not evict pods or images.
evictionHard: {memory.available: 10Mi}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
