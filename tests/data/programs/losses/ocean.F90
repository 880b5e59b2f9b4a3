! Losses in Fortran, between threads or, with -DWITH_MPI, between ranks. See work.h.
#define WORK(units) finish = cpu_seconds() + (units) * unit; do while (cpu_seconds() < finish); do turn = 1, 20000; end do; end do
module ocean
    use iso_c_binding
    use omp_lib
    implicit none
    integer, parameter :: steps = 4
    real(8) :: unit, finish
    integer, volatile :: turn
    !$omp threadprivate(finish, turn)
    logical :: is_mended
    interface
        subroutine clock_gettime(clock, time) bind(c)
            import
            integer(c_int), value :: clock
            integer(c_long) :: time(2)
        end subroutine
    end interface
contains
    real(8) function cpu_seconds()
        integer(c_int), parameter :: of_thread = 3
        integer(c_long) :: time(2)
        call clock_gettime(of_thread, time)
        cpu_seconds = time(1) + time(2) * 1d-9
    end function

    subroutine ice(worker, workers)
        integer, intent(in) :: worker, workers
        WORK(merge(4d0 / workers, merge(4d0, 0d0, worker == workers - 1), is_mended)) ! cause: coupling cause: barrier cause: setup
    end subroutine

    subroutine currents()
        !$omp parallel ! place: setup
        WORK(6d0 / omp_get_num_threads())
        !$omp end parallel
    end subroutine

    subroutine surface()
        !$omp parallel ! place: barrier
        call ice(omp_get_thread_num(), omp_get_num_threads())
        !$omp barrier
        WORK(1d0 / omp_get_num_threads())
        !$omp end parallel
    end subroutine

    subroutine diagnose()
        !$omp parallel
        WORK(merge(0.5d0, 0d0, omp_get_thread_num() == 0))
        !$omp end parallel
    end subroutine
end module

program model
    use ocean
#ifdef WITH_MPI
    use mpi_f08
#endif
    character(20) :: name, text
    integer :: step, rank, ranks, total
    call get_command_argument(1, name)
    call get_command_argument(2, text)
    read (text, *) unit
    unit = unit / 1000 / steps
    call get_command_argument(3, text)
    is_mended = text == 'mended'
#ifdef WITH_MPI
    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    do step = 1, steps
        WORK(6d0 / ranks)
        call ice(rank, ranks)
        call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD) ! place: coupling
        WORK(merge(0.5d0, 0d0, rank == 0))
        call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD)
    end do
    call MPI_Finalize()
#else
    do step = 1, steps
        if (name == 'barrier' .or. is_mended) then
            call surface()
        else
            call ice(0, 1)
            WORK(1d0)
        end if
        call currents()
        call diagnose()
    end do
#endif
end program
