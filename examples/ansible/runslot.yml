# Worker nodes with Docker and HTCondor. The package comes from a repository of the site's.
- hosts: workers
  tasks:
    - name: Install runslot
      ansible.builtin.package:
        name: runslot
      tags: package

    - name: Configure it
      ansible.builtin.copy:
        dest: /etc/runslot/config.d/10-site.json
        content: |
          {"mode": "observe", "placement": "elastic", "confine_cgroups": ["user.slice"]}
        owner: root
        mode: "0644"
        validate: /usr/bin/runslot config check %s

    - name: See what is not connected yet
      ansible.builtin.command: runslot setup {{ item.what }} --check
      loop:
        - {what: docker, reload: systemctl reload docker}
        - {what: htcondor, reload: condor_reconfig}
      register: checks
      check_mode: false
      changed_when: checks.rc == 1
      failed_when: checks.stderr != ""

    - name: Connect it
      ansible.builtin.shell: runslot setup {{ item.what }} && {{ item.reload }}
      loop: "{{ checks.results | select('changed') | map(attribute='item') }}"
