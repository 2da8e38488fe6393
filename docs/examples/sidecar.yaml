# A job with an exporter of its own. It needs Kubernetes 1.29 or later, and no privilege.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # One user for both containers, so that the exporter can remove the files of ended processes.
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: shm
          emptyDir: {medium: Memory}
        - name: railscope
          emptyDir: {medium: Memory}
      initContainers:
        - name: exporter
          restartPolicy: Always # makes it a sidecar, which does not keep the Job from completing
          image: railscope # built from the Dockerfile beside this; give your registry's name for it
          imagePullPolicy: IfNotPresent
          # It ends with the job. To ask `why` after that, use the DaemonSet.
          command: [railscope-exporter, "--web.listen-address=:10168", --evidence-dir=off]
          ports:
            - {name: railscope, containerPort: 10168}
          volumeMounts:
            - {name: railscope, mountPath: /dev/shm/railscope}
          # No readiness probe: the exporter is not to take the job's pod out of its Service.
          livenessProbe:
            httpGet: {path: /-/healthy, port: railscope}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: train
          image: train # yours, with Railscope installed in it
          env:
            - {name: NCCL_NET_PLUGIN, value: railscope}
            - {name: NCCL_NET, value: Railscope}
            - name: RAILSCOPE_JOB_ID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
            - {name: railscope, mountPath: /dev/shm/railscope}
          resources:
            limits: {nvidia.com/gpu: 8}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
