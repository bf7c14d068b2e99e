applications:
- name: booster.team.chat
  route_prefix: null
  import_path: booster_cluster_ray.apps:pod
  args:
    pod: chat
    threads: 4
    version: 1
    folder: /srv/booster
    config:
      path: /srv/booster/config.yaml
      text: |
        id: team
        host: 0.0.0.0
        api_key_file: keys.txt

        pods:
          chat:
            model: small
            threads: 4
            gpus: [100]
            replicas: 1-8

        models:
          small:
            path: HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0
      flags:
        limits:
          body_mb: '64'
- name: booster.team.ingress+
  route_prefix: null
  import_path: booster_cluster_ray.apps:ingress
  args:
    version: 1
    folder: /srv/booster
    config:
      path: /srv/booster/config.yaml
      text: |
        id: team
        host: 0.0.0.0
        api_key_file: keys.txt

        pods:
          chat:
            model: small
            threads: 4
            gpus: [100]
            replicas: 1-8

        models:
          small:
            path: HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0
      flags:
        limits:
          body_mb: '64'
