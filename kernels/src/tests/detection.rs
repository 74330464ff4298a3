//! Which kernels are found on this CPU, and so which ones all the other tests run.

use crate::kernel::Kernel;

/// The kernels that this CPU's features call for, fastest first.
///
/// This doesn't use the crate's own list or its checks, so that a mistake in either shows. It asks the CPU through the
/// standard library, since under qemu-user `/proc/cpuinfo` may describe the host.
fn kernels_this_cpu_calls_for() -> Vec<&'static str> {
    let kernels = [
        #[cfg(target_arch = "x86_64")]
        ("avx512vnni", is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vnni")),
        #[cfg(target_arch = "x86_64")]
        ("avx512bw", is_x86_feature_detected!("avx512bw")),
        #[cfg(target_arch = "x86_64")]
        ("avx2", is_x86_feature_detected!("avx2")),
        #[cfg(target_arch = "aarch64")]
        ("neon", std::arch::is_aarch64_feature_detected!("dotprod")),
        ("portable", true),
        // Only tests have this one, which runs the VNNI kernel's loops without its one instruction.
        #[cfg(target_arch = "x86_64")]
        ("emulatedvnni", is_x86_feature_detected!("avx512bw")),
    ];
    kernels.into_iter().filter(|(_, has_features)| *has_features).map(|(name, _)| name).collect()
}

#[test]
fn the_cpus_kernels_are_all_tested() {
    let names: Vec<_> = Kernel::available().map(Kernel::name).collect();
    println!("kernels under test: {names:?}");
    assert_eq!(names, kernels_this_cpu_calls_for());
    // Set where a kernel must be there, so that a run under an emulator can't pass by skipping it.
    if let Ok(required) = std::env::var("SOTTO_KERNEL") {
        assert!(Kernel::detect().unwrap().name().starts_with(&required));
    }
}

#[test]
fn a_name_may_have_any_case_and_a_wrong_one_is_an_error() {
    assert_eq!(Kernel::named("Portable").unwrap().name(), "portable");
    assert!(Kernel::named("sse9").unwrap_err().to_string().contains("portable"));
}
