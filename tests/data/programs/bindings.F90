! Calls MPI through each of its three Fortran bindings: one sum of 3 integers and one barrier in each.
subroutine with_header()
    include 'mpif.h'
    integer :: given(3) = 1, got(3), status
    call MPI_Allreduce(given, got, 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, status)
    call MPI_Barrier(MPI_COMM_WORLD, status)
    if (got(3) /= 2) error stop
end subroutine

subroutine with_module()
    use mpi
    integer :: got(3) = 1, status
    call MPI_Allreduce(MPI_IN_PLACE, got, 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, status)
    call MPI_Barrier(MPI_COMM_WORLD, status)
    if (got(3) /= 2) error stop
end subroutine

program bindings
#ifdef HEADER_ONLY
    include 'mpif.h'
    integer :: status
    call MPI_Init(status)
    call with_header()
    call with_header()
    call with_header()
    call MPI_Finalize(status)
#else
    use mpi_f08
    integer :: given(3) = 1, got(3)
    call MPI_Init()
    call with_header()
    call with_module()
    call MPI_Allreduce(given, got, 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    call MPI_Barrier(MPI_COMM_WORLD)
    if (got(3) /= 2) error stop
    call MPI_Finalize()
#endif
end program
