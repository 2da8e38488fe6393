# One exporter on each node, for all of its jobs. The namespace must allow hostPath volumes
# and hostNetwork.
#
# A job's pod takes the volume `railscope` as it stands below, and mounts it at /dev/shm/railscope.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: railscope-exporter
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: railscope-exporter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: railscope-exporter
    spec:
      # Without this, the exporter sees the node's RDMA ports and not its network interfaces.
      # It also puts the exporter's port on the node's addresses.
      hostNetwork: true
      automountServiceAccountToken: false
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      volumes:
        # Not the node's /dev/shm, where any user could plant a link for the next step to follow.
        - name: railscope
          hostPath: {path: /run/railscope, type: DirectoryOrCreate}
        # What the exporter keeps of ended jobs, for a week and in at most 256 MiB.
        - name: evidence
          hostPath: {path: /var/lib/railscope, type: DirectoryOrCreate}
      initContainers:
        # Lets every job write, and the exporter remove the files of ended processes.
        - name: directories
          image: railscope # built from the Dockerfile beside this; give your registry's name for it
          imagePullPolicy: IfNotPresent
          command:
            - sh
            - -c
            - chown 10168:10168 /dev/shm/railscope /var/lib/railscope && chmod 1777 /dev/shm/railscope
          volumeMounts:
            - {name: railscope, mountPath: /dev/shm/railscope}
            - {name: evidence, mountPath: /var/lib/railscope}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN, FOWNER]}
      containers:
        - name: exporter
          image: railscope
          imagePullPolicy: IfNotPresent
          command: [railscope-exporter, "--web.listen-address=:10168", --evidence-dir=/var/lib/railscope]
          ports:
            - {name: railscope, containerPort: 10168}
          volumeMounts:
            - {name: railscope, mountPath: /dev/shm/railscope}
            - {name: evidence, mountPath: /var/lib/railscope}
          readinessProbe:
            httpGet: {path: /-/healthy, port: railscope}
          livenessProbe:
            httpGet: {path: /-/healthy, port: railscope}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10168
            runAsGroup: 10168
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
