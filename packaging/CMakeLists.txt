install(TARGETS runslot runslot-runtime runslot-hook runslot-job)
install(PROGRAMS ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/runslot-starter ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/runslot-procd TYPE BIN)
install(DIRECTORY man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME runslot)
install(DIRECTORY ../schemas DESTINATION ${CMAKE_INSTALL_DATADIR}/runslot)
install(FILES config.json DESTINATION ${CMAKE_INSTALL_DATADIR}/runslot)
install(DIRECTORY systemd/ DESTINATION lib/systemd/system)
install(FILES ../README.md ../CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ../docs ../examples DESTINATION ${CMAKE_INSTALL_DOCDIR} USE_SOURCE_PERMISSIONS PATTERN demo EXCLUDE)
# Only a package owns /etc: `cmake --install` must never overwrite a site's config.
install(FILES config.json DESTINATION /etc/runslot COMPONENT config EXCLUDE_FROM_ALL)
install(DIRECTORY DESTINATION /etc/runslot/config.d COMPONENT config EXCLUDE_FROM_ALL)

# The RPM comes from runslot.spec.
set(CPACK_GENERATOR DEB)
set(CPACK_COMPONENTS_ALL Unspecified config)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_PACKAGE_CONTACT "The runslot project")
set(CPACK_PACKAGE_VENDOR "The runslot project")
set(CPACK_PACKAGE_DESCRIPTION "Gives each job on a batch worker node CPUs of its own and a record of its
true usage: containers, HTCondor's plain and Apptainer jobs, and any command.
Installing it changes nothing until `runslot setup` is run.")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcap2, libhwloc15, libseccomp2 (>= 2.5), libsqlite3-0, libsystemd0")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/conffiles ${CMAKE_CURRENT_SOURCE_DIR}/postinst
  ${CMAKE_CURRENT_SOURCE_DIR}/preinst ${CMAKE_CURRENT_SOURCE_DIR}/prerm)

include(CPack)
